"""The sensors that Bandfold reads."""

from . import desis, emit, enmap, hyperion, neon, prisma, tanager

SENSORS = (
    emit.SENSOR,
    enmap.SENSOR,
    prisma.SENSOR,
    neon.SENSOR,
    tanager.SENSOR,
    desis.SENSOR,
    hyperion.SENSOR,
)
