"""The generated pages of the manual. Each has a module, whose `blocks` yields its Markdown."""
