"""Encoded images and their pixels, which are (height, width, channels) and keep their bit depth.

`header` tells what an image is, `decode` gives its pixels, `resize` scales them and `encode` stores
them again. `form` puts those together for one feature, and `masks` tells which must not be blended.
"""
