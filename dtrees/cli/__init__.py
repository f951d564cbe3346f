"""The `dtrees` command, and the reading of users' files."""
