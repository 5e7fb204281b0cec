"""The trainer. It depends on a task only through `task.Task`; `loop.train` is the entry point."""
