"""Run one episode of a design in a confined process. This file stays empty: the fork server imports it."""
