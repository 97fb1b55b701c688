site_name: Lantern
site_description: Compiles ordinary Python and NumPy, and its derivatives, to C++ or CUDA
site_dir: build/site
use_directory_urls: false # so that the pages also open as files
strict: true
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks/links.py]
extra_css: [hooks/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # it would come from the network
  icon:
    logo: material/lightbulb-on-outline
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: deep orange }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: amber }

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that code hosts make.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: ["docs/hooks/reference.py:PublicObjects"]
            docstring_style: null
            filters: ["!^_"]
            group_by_category: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_root_toc_entry: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - installing.md
      - Tutorial: tutorial.md
  - Guides:
      - Coming from PyTorch: from-pytorch.md
      - Coming from JAX: from-jax.md
      - Troubleshooting: troubleshooting.md
      - Compiling and differentiating:
          - language.md
          - transformations.md
          - inspecting.md
      - Models:
          - training.md
          - data.md
          - saving.md
          - algorithms.md
          - onnx.md
          - keras.md
          - Example programs: models.md
      - Running elsewhere:
          - export.md
          - cuda.md
      - Spark:
          - spark.md
          - queries.md
          - matrices.md
  - Reference:
      - Packages:
          - lantern: reference/lantern.md
          - lantern.nn: reference/nn.md
          - lantern.optim: reference/optim.md
          - lantern.data: reference/data.md
          - lantern.zoo: reference/zoo.md
          - lantern.onnx: reference/onnx.md
          - lantern.keras: reference/keras.md
          - lantern.algorithms: reference/algorithms.md
          - lantern.spark: reference/spark.md
      - What is supported:
          - NumPy: numpy.md
          - SciPy: scipy.md
          - sparse.md
          - Layers: layers.md
          - reference/sql.md
      - errors.md
      - performance.md
  - Inside:
      - from-scratch.md
      - architecture.md
      - Contributing: contributing.md
      - Changelog: changelog.md
