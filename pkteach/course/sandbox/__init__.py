"""Run untrusted notebooks in a confined process.

The grader (``launcher``) starts one fork server (``server``) with a minimal environment. For each
notebook the server forks, the child drops its privileges (``confine``), and an IPython shell in it
(``shell``) runs the cells that the grader sends. Every reply is untrusted.
"""
