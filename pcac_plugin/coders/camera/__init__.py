"""Clouds from a depth camera, stored as the image that they were made from (spec/camera.md).

`recognition` finds the camera, with `upright` or `posed`; `image` turns points into pixels and depths, and back; and
`coder` hands these and the attributes to the effort's own exact coder.
"""
