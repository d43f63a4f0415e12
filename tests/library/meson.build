executable('library_host', 'library_host.c', dependencies: [libstile_dependency, dependency('jansson'), dependency('threads')])
