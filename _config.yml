# Jupyter Book's settings. What needs code is in pkteach/site/extension.py.
title: Telling PK models apart
author: The pkteach authors
only_build_toc_files: true
exclude_patterns: [".*", benchmarks, dist, docs, exercises, node_modules, pkteach, tests, tools]
bibtex_bibfiles: [chapters/references.bib]

execute:
  execute_notebooks: cache
  timeout: 300
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

latex:
  use_jupyterbook_latex: false

sphinx:
  config:
    # Jupyter Book's own list without Thebe, which calls other hosts, and then ours.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinx_proof
      - sphinx_reredirects
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - pkteach.site.extension
    # Or a notebook in a hidden directory, such as a checkpoint of a course's solutions, becomes a page.
    include_patterns: [chapters/*.md]
    language: en
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    html_context: {default_mode: auto}
    html_show_copyright: false
    html_theme_options:
      footer_content_items: []
      navbar_persistent: []
      search_bar_text: Search this book
      use_fullscreen_button: false
    html_domain_indices: false
    html_use_index: false
    math_numfig: true
    mathjax3_config: # Sphinx 7's name; MathJax 4 reads the same object
      loader: {paths: {fonts: "[mathjax]/fonts"}}
      # Screen readers get MathML. Generated speech, which the menu offers, downloads 0.2 MB more.
      options: {menuOptions: {settings: {assistiveMml: true, braille: false, enrich: false, speech: false}}}
      output: {linebreaks: {inline: false}}
    mathjax_path: vendor/mathjax/tex-chtml.js
    myst_heading_anchors: 3
    napoleon_use_ivar: true
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    nb_merge_streams: true
    # An explorer's HTML holds its first frame and its controls; the bare widget needs a kernel.
    nb_mime_priority_overrides: [[html, application/vnd.jupyter.widget-view+json, null]]
    # The last chapter that each assignment needs ends with a link that opens it.
    pkteach_assignment_after:
      ch-repeated-measurements: simulation
      ch-moments: moments
      ch-frequencies: selection
      ch-boundary: boundary
      ch-schedules: schedules
      ch-case-studies: case_study
    # The pages that the front page lists as the core path. Each says so below its title.
    pkteach_core_path:
      - ch-overview
      - ch-sources
      - ch-repeated-measurements
      - ch-likelihood
      - ch-comparison
      - ch-frequencies
      - ch-boundary
      - ch-diagnostics
      - ch-rivals
      - ch-population
      - ch-own-data
      - ch-summary
    # Addresses that readers may have saved.
    redirects:
      chapters/population: 12-population.html
      chapters/sde-tool: 13-sde-tool.html
      chapters/12-case-studies: 14-case-studies.html
      chapters/13-own-data: 15-own-data.html
      chapters/14-summary: 16-summary.html
    show_warning_types: true
    toc_object_entries: false
