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
  extra_extensions: [sphinx-mathjax-offline]
  config:
    html_copy_source: false
    html_show_copyright: false
    html_theme_options:
      use_download_button: false
      use_fullscreen_button: false
      launch_buttons: {}
