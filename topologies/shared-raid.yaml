# The cluster of fig2 with all hosts' data on arrays like that of Groot et al. The fewer arrays they
# share, the more the disks limit the sort, until routing no longer matters.

extends: fig2

disks:
  raid1..raid7: {read: 370MB/s, write: 150MB/s, contended: true}
  half-raid: {read: 185MB/s, write: 75MB/s, contended: true}

workload:
  sort: {data: sized}

sweep:
  hosts.h1..h14.disk: [half-raid, raid1, raid1..raid2, raid1..raid7]    # a range is dealt out in turn
