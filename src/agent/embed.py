"""Prints the C source that holds the given profiles."""
import sys
from pathlib import Path

print('#include "agent/profile.h"\n\nconst struct built_in_profile built_in_profiles[] = {')
for path in map(Path, sys.argv[1:]):
    text = "".join(f"\\{byte:03o}" for byte in path.read_bytes())
    print(f'    {{"{path.stem}", "{text}"}},')
print("    {0},\n};")
