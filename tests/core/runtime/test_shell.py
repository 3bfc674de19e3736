"""Quoting by `runtime.shell`, against this platform's shell."""

import json
import subprocess
import sys
from pathlib import Path

from bandfold.core.runtime.shell import format_command_line


def test_format_command_line_round_trips_through_shell():
    arguments = ["A=R&D\\a.gpkg|layername=b", "B=two words\\", "C=^(1,2)<3", "D=5%", 'E="a"&b', ""]
    Path("echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    command_line = format_command_line([sys.executable, "echo.py", *arguments])
    stdout = subprocess.check_output(command_line, shell=True)
    assert json.loads(stdout) == arguments
