"""A laptop on a direct cable to the box, with no DHCP and no DNS. Run it in a network namespace of its own.

It starts the box, finds it by name, fetches its page by that name and by its address, and prints the address.
"""

import socket
import ssl
import subprocess
import sys

import zeroconf
from machine import PATIENCE, PORTS, Machine, patiently

OWN_ADDRESS = "169.254.7.7"


def resolve(name):
    with zeroconf.Zeroconf(interfaces=[OWN_ADDRESS]) as mdns:
        resolver = zeroconf.AddressResolverIPv4(f"{name}.")
        return resolver.request(mdns, 3000) and resolver.parsed_addresses()[0]


def serves(pi, address, name):
    """Whether the page comes, under a certificate that is good for `name`."""
    try:
        connection = socket.create_connection((address, PORTS["https"]), PATIENCE)
    except ConnectionRefusedError:
        return False
    trust = ssl.create_default_context(cafile=pi.dir / "ca.pem")
    with trust.wrap_socket(connection, server_hostname=name) as secure:
        secure.sendall(f"GET / HTTP/1.0\r\nHost: {name}:{PORTS['https']}\r\n\r\n".encode())
        return b"<title>" in secure.makefile("rb").read()


def main(name):
    for command in ("tuntap add cable mode tap", f"address add {OWN_ADDRESS}/16 dev cable"):
        subprocess.run(["ip", *command.split()], check=True)
    for link in ("lo", "cable"):
        subprocess.run(["ip", "link", "set", link, "up"], check=True)
    pi = Machine("virt")
    try:
        pi.start(cable="cable")
        address = patiently(lambda: resolve(name), "an answer to mDNS")
        for asked in (name, address):
            patiently(lambda asked=asked: serves(pi, address, asked), f"the page at {asked}")
        print(address)
    finally:
        pi.power_off()


if __name__ == "__main__":
    main(sys.argv[1])
