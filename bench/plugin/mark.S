/* SPDX-License-Identifier: GPL-2.0 */
/* A program that only exits. It is linked at MARK, where count.c sees it run. */
	.globl _start
_start:
	mov $60, %eax
	xor %edi, %edi
	syscall
