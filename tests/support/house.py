"""The household's machine, fed the states of a home's motion, occupancy, door and fall sensors."""

import math

from msgspec import structs

from ruview_actors.household.machine import Machine
from ruview_actors.household.signs import sensor_report
from ruview_actors.model.nodes import ALL_NODES
from tests.support.rig import settings_for, unix

FLAT = """
time_zone = "Europe/Lisbon"
[sensors]
bed = {entity = "binary_sensor.bed", kind = "motion"}
bath = {entity = "binary_sensor.bath", kind = "motion"}
kitchen = {entity = "binary_sensor.kitchen", kind = "motion"}
radar = {entity = "binary_sensor.radar", kind = "occupancy"}
door = {entity = "binary_sensor.door", kind = "door"}
pendant = {entity = "binary_sensor.pendant", kind = "fall"}
[rooms]
Bedroom = {nodes = ["bed"], kind = "bedroom"}
Bathroom = {nodes = ["bath"], kind = "bathroom"}
Kitchen = {nodes = ["kitchen", "radar", "door", "pendant"]}
"""


class House:
    """Every sensor starts as off."""

    def __init__(self, directory, config=FLAT, start="2027-01-10T08:00Z"):
        self.settings, self.now = settings_for(directory, config), unix(start)
        self.machine, self.events, self.saved = Machine(self.settings, self.now), [], {}
        self.states = dict.fromkeys(self.settings.layout.kinds, False)
        self.repeat_states()

    def repeat_states(self):
        for name, on in self.states.items():
            self.set(name, on)

    def set(self, name, on, **more):
        self.states[name] = on
        report = sensor_report(self.settings.layout.kinds[name], on, self.now, math.inf)
        self.machine.report(name, structs.replace(report, **more), self.now)
        self.wait(0)

    def pulse(self, name, seconds=5):
        self.set(name, True)
        self.wait(seconds)
        self.set(name, False)

    def wait(self, seconds):
        self.now += seconds
        self.machine.advance(self.now)
        self.events += [event for before, event in self.machine.take_output().events if not before]

    def until(self, time):
        self.wait(unix(time) - self.now)

    def restart(self, down_s=0):
        self.machine.checkpoint(self.now)
        self.saved |= self.machine.take_saved()
        self.now += down_s
        self.machine = Machine(self.settings, self.now, self.saved)
        self.repeat_states()

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]

    def home(self):
        return self.machine.snapshot.home(ALL_NODES)

    def room(self, name):
        snapshot = self.machine.snapshot
        return snapshot.room(next(r for r in snapshot.rooms if r.name == name), ALL_NODES)
