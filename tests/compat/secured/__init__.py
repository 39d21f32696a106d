"""Other people's clients on a broker that has TLS, logins and ACLs.

Every client has `produce`, and `consume`, which reads one value in a group and commits it. Both
raise `Refused` with what the client tells its user. The libraries have an `Admin` too.
"""
