title: Inverse Problems for Diffusion
author: the book's contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns:
  [_build, build, ".*", README.md, assignments, classroom, notebooks, tests, "**.ipynb_checkpoints"]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: cache
  timeout: 1800  # seconds for one cell; the noise study of Appendix D is a single long one

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

# What the Binder buttons open. With no url, it comes from GitHub Actions or the git remote.
repository:
  url: ""
  branch: HEAD  # the default branch

launch_buttons:
  binderhub_url: ""  # book/_ext/binder_button.py makes the button instead

sphinx:
  recursive_update: true
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx.ext.viewcode  # a link from each entry of the API page to its source
    - sphinx_exercise
    - sphinx-mathjax-offline
  local_extensions:  # named from the root, so that they can import `course` and `edition`
    book._ext.binder_button: .
    book._ext.downloads: .
    book._ext.execute_chapters: .
    book._ext.garbage_collection: .
    book._ext.handouts: .
    book._ext.numbering: .
    book._ext.parallel_writing: .
    book._ext.problems: .
    book._ext.reading_time: .
  config:
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    bibtex_reference_style: author_year
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_static_path: [book/_static]
    html_theme_options:
      navbar_persistent: []  # otherwise the phone menu does not open
    napoleon_custom_sections: [[Attributes, params_style]]
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    nb_merge_streams: true
    nitpicky: true  # a broken link to a function is a warning too
    nitpick_ignore_regex: [["py:(class|exc)", "(?!helpers).*"]]
    slowest_pages:  # these start first, so that only short pages remain at the end
      - book/appendices/d-noise-study
      - book/heat/02-pinn
      - book/doubt/18-which-propagator
      - book/doubt/20-own-pde
      - book/doubt/19-heterogeneous
      - book/heat/03-noise
      - book/plumes/13-extended
      - book/doubt/17-varying
      - book/appendices/b-bayesian-pinn
      - book/heat/08-soil
      - book/plumes/10-unmixing
      - book/heat/06-bayes
      - book/plumes/11-counting
      - book/heat/05-fast-pinn
      - book/plumes/15-field
      - book/plumes/12-propagator
      - book/heat/07-design
      - book/heat/04-identifiability
      - book/reference/benchmarks
      - book/plumes/09-fbm
      - book/plumes/14-noise
    toc_object_entries_show_parents: hide  # or the API's names overflow the margin
