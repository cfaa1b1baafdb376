"""Emitters: from a description and a plan to IR, at the ambient insertion point."""
