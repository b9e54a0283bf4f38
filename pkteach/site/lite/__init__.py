"""Notebooks that run in the reader's browser: JupyterLite, in the site's directory ``lite/``.

``app`` builds it, and ``packages`` lists what its Python can import. In the browser, ``kernel``
extends IPython, and ``static/bar.js`` saves, opens and downloads the reader's work.
"""
