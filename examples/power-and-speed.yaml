# The paper's road, where energy counts most, and a policy also sets the transmit power and the CPU's speed.
actions: [tx_power_w, cpu_hz]
delay_weight: 0.2
