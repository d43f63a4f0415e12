# The executables are declared at the top, so that a build tree has them beside stile.
libcurl = declare_dependency(dependencies: dependency('libcurl', version: '>= 7.88'),
  link_with: static_library('bridge', 'bridge.c', dependencies: core))
parsers = [dependency('gumbo'), dependency('uchardet')]
web_pages = declare_dependency(dependencies: [core, libcurl, parsers],
  link_with: static_library('pages', 'charset.c', 'labels.c', 'link.c', 'markdown.c', 'nesting.c', 'tree.c', 'writer.c',
    'xhtml.c', dependencies: [core, libcurl, parsers]))
