title: lumbarlib
author: the lumbarlib contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [downloads]
execute:
  execute_notebooks: "off"  # papermill has run them
latex:
  use_jupyterbook_latex: false
sphinx:
  config:
    # Jupyter Book's usual extensions, less Thebe, whose script fails on every page, and some that no page uses.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_book_theme
      - lumbarlib.pipeline.sphinx_extension
    html_math_renderer: mathml
    html_extra_path: [downloads]
    html_context: {default_mode: auto}
    html_copy_source: false
    html_show_sourcelink: false
    html_use_index: false
    html_theme_options:  # these replace what Jupyter Book makes of the keys under `html`
      extra_footer: For research use only. Not a medical device.
      home_page_in_toc: true
      navbar_persistent: []  # otherwise a second top bar takes the search box and the phone menu's button
      use_download_button: false
      use_fullscreen_button: false
      secondary_sidebar_items: []
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
