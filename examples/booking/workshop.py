"""The workshop's diary, in memory."""

FREE = {"monday": [9, 10], "tuesday": [9, 14, 16], "thursday": [11]}


def free_hours(day: str) -> list[int]:
    return FREE.get(day.lower(), [])


async def book(day: str, hour: int, note: str = "") -> str:
    if hour not in free_hours(day):
        raise ValueError(f"{hour}:00 on {day} is not free")
    FREE[day.lower()].remove(hour)
    return f"{day[:3].upper()}-{hour}"
