"""HistFactory's XML configurations."""
