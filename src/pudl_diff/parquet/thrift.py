"""Navigating the Thrift compact encoding of Parquet footers. Malformed data raises `IndexError`."""

_TRUE, _FALSE, _BYTE, _I16, _I64, _DOUBLE, BINARY, _LIST, STRUCT = 1, 2, 3, 4, 6, 7, 8, 9, 12


def encode_varint(value: int) -> bytes:
    """Return the encoding of a non-negative integer."""
    return (
        bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)
    )


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the varint at `position`, and the position after it."""
    value = shift = 0
    while (byte := data[position]) >= 0x80:
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | byte << shift, position + 1


def read_list_header(data: bytes, position: int) -> tuple[int, int]:
    """Return the length of the list at `position`, and the position of its first item."""
    length = data[position] >> 4
    return read_varint(data, position + 1) if length == 0x0F else (length, position + 1)


def skip_value(data: bytes, position: int, value_type: int) -> int:
    """Return the position after the value at `position`."""
    if value_type == STRUCT:
        return skip_struct(data, position)
    if value_type == _LIST:
        item_type = data[position] & 0x0F
        length, position = read_list_header(data, position)
        if item_type in (_TRUE, _FALSE, _BYTE):
            return position + length
        for _ in range(length):
            position = skip_value(data, position, item_type)
        return position
    if value_type == BINARY:
        return sum(read_varint(data, position))
    if _I16 <= value_type <= _I64:
        return read_varint(data, position)[1]
    if value_type not in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        raise IndexError(f"unexpected Thrift type {value_type}")
    return position + {_BYTE: 1, _DOUBLE: 8}.get(value_type, 0)


def skip_struct(data: bytes, position: int) -> int:
    """Return the position after the struct whose next field is at `position`."""
    while header := data[position]:
        position += 1
        if header < 0x10:  # the field id follows, instead of a delta in the header
            position = read_varint(data, position)[1]
        if _I16 <= header & 0x0F <= _I64:  # most fields are integers, so this is inlined
            while data[position] >= 0x80:
                position += 1
            position += 1
        else:
            position = skip_value(data, position, header & 0x0F)
    return position + 1


def read_integer(data: bytes, position: int) -> int:
    """Return the zigzag-encoded integer at `position`."""
    value = read_varint(data, position)[0]
    return (value >> 1) ^ -(value & 1)


def find_field(data: bytes, position: int, target_id: int) -> int:
    """Return the position of a field's value in the struct at `position`."""
    field_id = 0
    while data[position]:
        field_id, field_type, position = _read_field_header(data, position, field_id)
        if field_id == target_id:
            return position
        position = skip_value(data, position, field_type)
    raise IndexError(f"no Thrift field {target_id}")


def locate_fields(data: bytes, position: int) -> tuple[dict[int, tuple[int, int]], int]:
    """Return the start and stop of each value in a struct by field id, and the struct's end."""
    fields, field_id = {}, 0
    while data[position]:
        field_id, field_type, start = _read_field_header(data, position, field_id)
        position = skip_value(data, start, field_type)
        fields[field_id] = start, position
    return fields, position + 1


def _read_field_header(data: bytes, position: int, previous_id: int) -> tuple[int, int, int]:
    """Return a field's id, its type, and the position of its value."""
    id_delta, field_type = data[position] >> 4, data[position] & 0x0F
    if id_delta:
        return previous_id + id_delta, field_type, position + 1
    return read_integer(data, position + 1), field_type, read_varint(data, position + 1)[1]
