"""Made-up console output, as varied as a busy rack's: logs, tables, configurations, pagers and boots."""

import random

PROMPT = "sw#"
ERASED_PAGER = " --More-- " + "\b" * 10 + " " * 10 + "\b" * 10


class Writer(random.Random):
    """Each kind of output is a method that yields its lines."""

    def number(self, below=1000):
        return self.randrange(below)

    def port(self):
        return f"GigabitEthernet{1 + self.number(4)}/0/{1 + self.number(48)}"

    def address(self):
        return f"10.{self.number(32)}.{self.number(256)}.{self.number(256)}"

    def mac(self):
        return f"00{self.number(8):02x}.{self.number(1 << 16):04x}.{self.number(1 << 16):04x}"

    def syslog(self):
        day, second = 1 + self.number(28), self.number(80000)
        for _ in range(30):
            second += self.number(5)
            time = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}.{self.number():03}"
            state = self.choice(["up", "down"])
            message = self.choice(
                [
                    f"%LINK-3-UPDOWN: Interface {self.port()}, changed state to {state}",
                    f"%LINEPROTO-5-UPDOWN: Line protocol on {self.port()}, changed state to {state}",
                    f"%OSPF-5-ADJCHG: Process 1, Nbr {self.address()} on {self.port()} from LOADING to FULL",
                    f"%SEC-6-IPACCESSLOGP: list 101 denied tcp {self.address()}({self.number(65536)})",
                    f"%SW_MATM-4-MACFLAP_NOTIF: Host {self.mac()} in vlan {self.number(200)} is flapping",
                    f"%SYS-5-CONFIG_I: Configured from console by ops on vty0 ({self.address()})",
                    f"%DOT1X-5-FAIL: Authentication failed for client ({self.mac()}) on {self.port()}",
                ]
            )
            yield f"*Mar {day:2} {time}: {message}"

    def interfaces(self):
        yield f"{PROMPT}show interfaces"
        for _ in range(4):
            yield f"{self.port()} is up, line protocol is up (connected) "
            yield f"  Hardware is Gigabit Ethernet, address is {self.mac()}"
            yield "  MTU 1500 bytes, BW 1000000 Kbit/sec, DLY 10 usec, "
            yield "  Full-duplex, 1000Mb/s, media type is 10/100/1000BaseTX"
            yield f"  5 minute input rate {self.number()}000 bits/sec, {self.number()} packets/sec"
            yield f"     {self.number(10**8)} packets input, {self.number(10**11)} bytes, 0 no buffer"
            yield f"     {self.number(9)} input errors, {self.number(9)} CRC, 0 frame, 0 overrun, 0 ignored"
            yield f"     {self.number(10**8)} packets output, {self.number(10**11)} bytes, 0 underruns"

    def routes(self):
        yield f"{PROMPT}show ip route" + self.choice(["", "", " | include via"])
        for _ in range(40):
            yield f"O IA     {self.address()}/32 [110/{self.number(90)}] via {self.address()}, 3d04h, Vlan12"

    def macs(self):
        yield f"{PROMPT}show mac address-table"
        for _ in range(40):
            yield f"{self.number(200):4}    {self.mac()}    DYNAMIC     Gi1/0/{1 + self.number(48)}"

    def configuration(self):
        yield f"{PROMPT}show running-config"
        yield f"enable secret 9 $9${self.randbytes(7).hex()}${self.randbytes(21).hex()}"
        for number in range(12):
            yield ERASED_PAGER * (number % 4 == 3) + f"interface {self.port()}"
            yield f" description desk {self.number()}, floor {self.number(9)}"
            yield from [f" switchport access vlan {self.number(200)}", " spanning-tree portfast", "!"]
        yield from [f"snmp-server community {self.randbytes(5).hex()} RO", "end"]

    def boot(self):
        for step in range(24):
            time = f"[{step + self.random():12.6f}]"
            yield f"{time} pci 0000:{self.number(256):02x}:00.0: BAR 0: [mem 0x{self.number():04x}0000]"
        for unit in self.sample(["Journal Service", "Network Manager", "FRRouting", "Login Service"], 3):
            yield f"[\x1b[0;32m  OK  \x1b[0m] Started \x1b[0;1;39m{unit}\x1b[0m."
        yield f"eth{self.number(4)}\tUP\t{self.address()}/24"
        yield f"Board temperature: {30 + self.number(30)} °C"


def console_text(seed, size):
    """Whole lines, at least `size` bytes of them."""
    writer, text = Writer(seed), bytearray()
    kinds = [*[writer.syslog] * 3, writer.interfaces, writer.routes, writer.macs, writer.configuration]
    while len(text) < size:
        text += ("\r\n".join(writer.choice([*kinds, writer.boot])()) + "\r\n").encode()
    return bytes(text)
