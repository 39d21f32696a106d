//! Internal to Millrace: the Raft-replicated authority on topics and placement.
