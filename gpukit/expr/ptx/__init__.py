"""The transpiler: postfix to PTX, assembled in parallel and cached."""
