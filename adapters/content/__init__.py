"""Reads what documents say: text extraction, OCR and classification."""
