<!--
  An NVIDIA DGX A100, in NCCL's format. It is written to match the machine's published
  "nvidia-smi topo -m"; the addresses of its switches and NICs are made up.
-->
<system version="1">
  <cpu numaid="0" affinity="00000000,00000000,00000000,0000ffff,00000000,00000000,00000000,0000ffff"/>
  <cpu numaid="1" affinity="00000000,00000000,00000000,ffff0000,00000000,00000000,00000000,ffff0000">
    <pci busid="0000:41:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:45:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:47:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="2" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:4c:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:4e:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="3" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:48:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:4a:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_2"/></nic>
        </pci>
      </pci>
      <pci busid="0000:4f:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:51:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_3"/></nic>
        </pci>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="2" affinity="00000000,00000000,0000ffff,00000000,00000000,00000000,0000ffff,00000000"/>
  <cpu numaid="3" affinity="00000000,00000000,ffff0000,00000000,00000000,00000000,ffff0000,00000000">
    <pci busid="0000:01:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:05:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:07:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="0" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:0d:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:0f:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="1" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:08:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:0a:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_0"/></nic>
        </pci>
      </pci>
      <pci busid="0000:10:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:12:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_1"/></nic>
        </pci>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="4" affinity="00000000,0000ffff,00000000,00000000,00000000,0000ffff,00000000,00000000">
    <pci busid="0000:e1:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
      <nic><net name="mlx5_8"/></nic>
    </pci>
    <pci busid="0000:e1:00.1" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
      <nic><net name="mlx5_9"/></nic>
    </pci>
  </cpu>
  <cpu numaid="5" affinity="00000000,ffff0000,00000000,00000000,00000000,ffff0000,00000000,00000000">
    <pci busid="0000:b1:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:b5:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:b7:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="6" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:bb:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:bd:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="7" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:b8:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:ba:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_6"/></nic>
        </pci>
      </pci>
      <pci busid="0000:be:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:c0:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_7"/></nic>
        </pci>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="6" affinity="0000ffff,00000000,00000000,00000000,0000ffff,00000000,00000000,00000000"/>
  <cpu numaid="7" affinity="ffff0000,00000000,00000000,00000000,ffff0000,00000000,00000000,00000000">
    <pci busid="0000:81:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:85:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:87:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="4" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:8e:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:90:00.0" class="0x030200" vendor="0x10de" device="0x20b0" link_speed="16.0 GT/s PCIe" link_width="16">
          <gpu dev="5" sm="80">
            <nvlink target="0000:c4:00.0" count="12" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:88:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:8a:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_4"/></nic>
        </pci>
      </pci>
      <pci busid="0000:91:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
        <pci busid="0000:93:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
          <nic><net name="mlx5_5"/></nic>
        </pci>
      </pci>
    </pci>
  </cpu>
</system>
