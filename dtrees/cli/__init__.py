"""The `dtrees` command."""
