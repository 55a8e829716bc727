"""Find the values in a whole block of Examples at once, with NumPy in place of a loop over records.

`same_order` and `any_order` both take the records as spans, and give the key, kind and payload of
every map entry. The first is for records whose keys keep one order. The second takes any, and uses
`key_cache` to avoid parsing keys that it has seen. Both parse with `fields` (any protobuf field)
and `entries` (a map entry). `payloads` then turns payloads into values.
"""
