cmocka = dependency('cmocka')
foreach source : run_command('sh', '-c', 'ls unit/test_*.c 2>/dev/null; true', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, dependencies: [core, cmocka]), timeout: 120)
endforeach

# Small programs that the black-box tests run, inside and outside the sandbox.
foreach source : run_command('sh', '-c', 'ls programs/*.c 2>/dev/null; true', check: true).stdout().split()
  executable(fs.stem(source), source, override_options: ['b_sanitize=none', 'b_pie=false'], link_args: '-static',
    build_by_default: not get_option('fuzz'))
endforeach

if get_option('fuzz')
  foreach source : run_command('sh', '-c', 'ls fuzz/fuzz_*.c 2>/dev/null; true', check: true).stdout().split()
    executable(fs.stem(source), source, dependencies: web_pages, link_args: '-fsanitize=fuzzer')
  endforeach
endif
subdir('library')
