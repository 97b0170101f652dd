"""What `jit` needs: calling a compiled program, and the rewrites that span several families."""
