# Real Hadoop's TeraSort with two copies of all data, while the worker h4 crashes.
# It needs what the lab `hadoop` needs. Try: sudo -E testbed run hadoop-crash
extends: hadoop

events:
  - {at: 10s, host: h4, state: down}

files:
  # By default, Hadoop waits ten minutes for a host, and minutes for each connection to it.
  conf/own.xml: |
    <configuration>
      <property name="dfs.replication" value="2"/>
      <property name="dfs.heartbeat.interval" value="1s"/>
      <property name="dfs.namenode.heartbeat.recheck-interval" value="1000"/>
      <property name="dfs.client.socket-timeout" value="5000"/>
      <property name="dfs.datanode.socket.write.timeout" value="10000"/>
      <property name="yarn.nm.liveness-monitor.expiry-interval-ms" value="10000"/>
      <property name="yarn.am.liveness-monitor.expiry-interval-ms" value="20000"/>
      <property name="yarn.client.nodemanager-connect.max-wait-ms" value="3000"/>
      <property name="yarn.client.nodemanager-connect.retry-interval-ms" value="1000"/>
      <property name="ipc.client.connect.timeout" value="2000"/>
      <property name="ipc.client.connect.max.retries.on.timeouts" value="1"/>
      <property name="ipc.client.rpc-timeout.ms" value="10000"/>
      <property name="mapreduce.reduce.shuffle.connect.timeout" value="5000"/>
      <property name="mapreduce.reduce.shuffle.read.timeout" value="10000"/>
    </configuration>
