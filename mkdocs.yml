site_name: Ebbtide
site_description: Managed forgetting for files, mail, wikis and posts
strict: true
use_directory_urls: false  # so that the site can be read without a web server
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/source_links.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme would load its fonts from Google
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - getting-started.md
  - concepts.md
  - safety.md
  - Guides:
      - guides/clean-up.md
      - guides/disk-space.md
      - guides/records.md
      - guides/archive-and-vaults.md
      - guides/restore-and-undo.md
      - guides/search.md
      - guides/holds-and-purges.md
      - guides/sources.md
      - guides/import.md
      - guides/rules.md
      - guides/backtests.md
      - guides/daemon.md
      - guides/organisations.md
      - guides/photos.md
      - guides/posts.md
  - Reference:
      - reference/commands.md
      - reference/command-line.md
      - reference/settings.md
      - reference/scenarios.md
      - reference/rules.md
      - reference/values.md
      - reference/move-units.md
      - reference/sources.md
      - reference/rest.md
      - reference/python.md
      - reference/accuracy.md
      - reference/performance.md
  - Development:
      - guides/plugins.md
      - reference/plugin-interfaces.md
      - architecture.md
