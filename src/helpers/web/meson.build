# The executables are declared at the top, so that a build tree has them beside stile.
libcurl = dependency('libcurl', version: '>= 7.88')
gumbo = dependency('gumbo')
web_pages = declare_dependency(dependencies: [core, libcurl, gumbo],
  link_with: static_library('pages', 'bridge.c', 'charset.c', 'link.c', 'markdown.c', 'nesting.c', 'tree.c', 'writer.c',
    dependencies: [core, libcurl, gumbo]))
