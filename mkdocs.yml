# The manual as a site: `make site`. Its pages and navigation come from the README, through the hooks.
site_name: Checkrein
site_description: A Python harness for language models. The model proposes, and code, policy and people decide.
site_dir: build/site
strict: true
hooks: [scripts/manual/hooks.py]
plugins: [search]
theme:
  name: null
  custom_dir: scripts/manual/theme
  static_templates: [404.html, search.html]
  search_index_only: true
markdown_extensions:
  - codehilite: { guess_lang: false, css_class: code }
validation:
  links: { anchors: warn, unrecognized_links: warn, absolute_links: warn }
