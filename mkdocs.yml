site_name: sb3_subgoals
site_description: A Stable-Baselines3 plugin for sparse rewards
use_directory_urls: false # so that site/index.html works without a server
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the web; Pygments colours the code instead
extra_css: [style.css]
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Guides:
      - Start here: index.md
      - Your own env: own-env.md
      - Goals and HER: goals.md
      - MiniGrid and missions: missions.md
      - Pixels: pixels.md
      - Demonstrations: demonstrations.md
      - It is not helping: troubleshooting.md
      - Logging, evaluating and saving: training.md
  - Reference:
      - Options: options.md
      - How it works: how-it-works.md
      - Encoders: encoders.md
      - Subgoals: subgoals.md
      - The agent: agent.md
      - The planner: planning.md
      - The PTSP env: ptsp.md
      - The papers: papers.md
      - Architecture: architecture.md
      - Results: results.md
      - The agent's results: agent-results.md
      - The planner's results: planning-results.md
      - Benchmarks: benchmarks.md
      - API: api.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: sphinx
            docstring_section_style: list
            extensions: [docs/docstrings.py]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
