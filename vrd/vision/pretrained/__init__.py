"""Pretrained backbones and word vectors, and their downloads and caches."""
