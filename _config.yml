title: Augmentation, smoothing and robustness
author: the robustbook contributors
copyright: "2026"
only_build_toc_files: true

execute:
  execute_notebooks: "off"   # papermill has already run them, with parameters
  stderr_output: error

bibtex_bibfiles: [book/references.bib]

sphinx:
  config:
    # Listed in full to leave out sphinx_thebe, whose script is loaded twice and throws on every page.
    extensions: [myst_nb, jupyter_book, sphinx_book_theme, sphinx_comments, sphinx_copybutton, sphinx_design,
                 sphinx_external_toc, sphinx_multitoc_numbering, sphinx_proof, sphinx-mathjax-offline, sphinxcontrib.bibtex, sphinx.ext.autodoc]
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    default_role: code
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    myst_heading_anchors: 3
    html_static_path: [book/_static]
    html_css_files: [report.css, book.css]   # the build adds report.css and tables.js, which the audit's page uses too
    html_js_files: [tables.js, search.js]
    html_context: {default_mode: auto}
    # Of a block with prompts, only the commands are copied.
    copybutton_prompt_text: '\$ |>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    copybutton_line_continuation_character: \
    html_theme_options:
      navbar_persistent: []
      home_page_in_toc: true
      use_download_button: false
      use_fullscreen_button: false
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    # A static page has no kernel, so it shows the sliders' HTML form and not their widgets.
    nb_ipywidgets_js: {}
    nb_mime_priority_overrides: [[html, application/vnd.jupyter.widget-view+json, null]]
