"""Other people's clients, each behind the same few functions and otherwise at its defaults.

Every library has `produce`, `CODECS` and `LARGE_MESSAGE_SETTINGS`. Those that can read without a
group also have `consume`, `watermarks`, `offset_for_time`, `create_topic` and `delete_topic`.
Every library has `transact`, and those with `consume` have `READ_COMMITTED_SETTINGS` for it.
Every client has `follow`, which consumes in a group on behalf of a `Member`.
"""
