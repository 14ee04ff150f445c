"""The interpreter: lowers postfix to bytecode, and runs it."""
