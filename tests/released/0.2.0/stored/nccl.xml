<system version="1">
  <cpu numaid="0" affinity="00ff00ff">
    <pci busid="0000:11:00.0" class="0x060400" gputopo_root="0000:10">
      <pci busid="0000:13:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
        </gpu>
      </pci>
      <pci busid="0000:14:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
        </gpu>
      </pci>
      <pci busid="0000:15:00.0" class="0x020700" vendor="0x15b3">
        <nic>
          <net name="mlx5_0" speed="200000" port="1"/>
        </nic>
      </pci>
      <pci busid="0000:16:00.0" class="0x020700" vendor="0x15b3">
        <nic>
          <net name="mlx5_1" speed="200000" port="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ff00ff00">
    <pci busid="0000:21:00.0" class="0x060400" gputopo_root="0000:20">
      <pci busid="0000:23:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
        </gpu>
      </pci>
      <pci busid="0000:24:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu>
        </gpu>
      </pci>
      <pci busid="0000:25:00.0" class="0x020700" vendor="0x15b3">
        <nic>
          <net name="mlx5_2" speed="200000" port="1"/>
        </nic>
      </pci>
      <pci busid="0000:26:00.0" class="0x020700" vendor="0x15b3">
        <nic>
          <net name="mlx5_3" speed="200000" port="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
