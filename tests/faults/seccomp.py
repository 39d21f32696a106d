"""Runs a program under a container's seccomp profile: `python seccomp.py PROFILE PROGRAM...`.

A call that the profile does not mention kills the program, where a container would only refuse it.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

KILL_PROCESS = 0x80000000
ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x00050000}
OPERATORS = {"SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}
UNKNOWN_CALL = -1


class Comparison(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second_value", ctypes.c_uint64),
    )


def confine(profile: Path) -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(KILL_PROCESS)))
    for rule in json.loads(profile.read_text())["syscalls"]:
        action = ctypes.c_uint32(ACTIONS[rule["action"]] | rule.get("errnoRet", 0))
        tests = [
            Comparison(it["index"], OPERATORS[it["op"]], it["value"], it.get("valueTwo", 0))
            for it in rule.get("args", [])
        ]
        array = (Comparison * len(tests))(*tests)
        for name in rule["names"]:
            call = library.seccomp_syscall_resolve_name(name.encode())
            assert call != UNKNOWN_CALL, f"there is no system call named {name}"
            assert library.seccomp_rule_add_array(context, action, call, len(tests), array) == 0
    assert library.seccomp_load(context) == 0


if __name__ == "__main__":
    confine(Path(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
