"""Readers of users' files: `traces` of vehicles, `maps`, logs of `links` and of their `rates`, and task `graphs`.

They share the layers below. `opening` unpacks and decodes a file, and tells its format. `unread` names the formats that
are refused. `tables` finds a header among title lines and separators, `numbers` reads either decimal mark, and
`xml_stream` parses XML that is too large to hold.
A reader notes each guess that it makes as *assumed*, and raises InputError where a guess would be unsafe.
"""
