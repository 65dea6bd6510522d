# SPDX-License-Identifier: GPL-2.0
# usage: perl policyd.pl PORT
use strict;
use warnings;
use Socket;

sub log_access {
	my ($log) = @_;
	my $name = `resolve-host 7001`;

	die "resolve-host failed\n" if $?;
	syswrite $log, "allowed $name\n";
}

sub worker {
	my ($listener) = @_;

	open my $log, '>>', 'access.log' or die "access.log: $!\n";
	while (accept my $peer, $listener) {
		while (sysread $peer, my $request, 1) {
			log_access($log);
			syswrite $peer, 'x';
		}
	}
}

sub spawn {
	my ($body) = @_;

	return if fork // die "fork: $!\n";
	$body->();
	exit;
}

socket my $listener, AF_INET, SOCK_STREAM, 0 or die "socket: $!\n";
setsockopt $listener, SOL_SOCKET, SO_REUSEADDR, 1;
bind $listener, pack_sockaddr_in($ARGV[0], INADDR_LOOPBACK) or die "bind: $!\n";
listen $listener, 16 or die "listen: $!\n";
spawn(sub { worker($listener) }) for 1 .. 5;
spawn(sub { 1 until system 'ship-logs', 7002 });
open my $ready, '>', 'ready' or die "ready: $!\n";
1 while wait > 0;
