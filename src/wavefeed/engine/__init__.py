"""Running fields: draws, time maps, and host or device."""
