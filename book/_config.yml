title: monosem
author: The monosem maintainers
only_build_toc_files: true
execute:
  execute_notebooks: "off"  # papermill has run them
parse:
  myst_enable_extensions: [colon_fence, dollarmath]
html:
  use_multitoc_numbering: false
sphinx:
  config:
    # Jupyter Book's own list, less Thebe, which runs code on an outside service.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
    myst_heading_anchors: 3
    html_context: {default_mode: auto}
    html_copy_source: false
    html_show_search_summary: false  # a page that is opened as a file may not fetch another
    html_show_copyright: false
    html_theme_options:
      use_download_button: false
      use_fullscreen_button: false
      launch_buttons: {}
      navbar_persistent: []  # or a second header holds a second search button
