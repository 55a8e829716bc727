"""Find the values in a whole block of Examples at once, with NumPy in place of a loop.

`same_order` and `any_order` both give the key, kind and payload of every map entry. The first is
for records whose keys keep one order. The second takes any, and uses `key_cache` to avoid parsing
keys that it has seen. Both parse with `fields`. `payloads` then turns payloads into values.
"""
