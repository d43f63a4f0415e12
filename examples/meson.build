executable('call_tool', 'call_tool.c', dependencies: libstile_dependency)
