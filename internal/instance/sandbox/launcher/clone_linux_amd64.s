#include "textflag.h"

#define SYS_CLONE 56
#define SYS_EXIT_GROUP 231
#define CALL_SIZE 56

// func cloneAndCall(flags uintptr, pidfd *int32, calls []registers, failure *failedCall) (result int)
TEXT ·cloneAndCall(SB), NOSPLIT, $0-56
	CALL runtime·entersyscall(SB)
	MOVQ calls_base+16(FP), R12
	MOVQ calls_len+24(FP), R13
	MOVQ failure+40(FP), R15
	MOVQ flags+0(FP), DI
	XORQ SI, SI
	MOVQ pidfd+8(FP), DX
	XORQ R10, R10
	XORQ R8, R8
	MOVQ $SYS_CLONE, AX
	SYSCALL
	CMPQ AX, $0
	JEQ  child
	MOVQ AX, result+48(FP)
	CALL runtime·exitsyscall(SB)
	RET

child:
	XORQ BX, BX // the index of the call

next:
	CMPQ BX, R13
	JEQ  exit
	MOVQ 0(R12), AX
	MOVQ 8(R12), DI
	MOVQ 16(R12), SI
	MOVQ 24(R12), DX
	MOVQ 32(R12), R10
	MOVQ 40(R12), R8
	MOVQ 48(R12), R9
	SYSCALL
	CMPQ AX, $0
	JLT  failed
	ADDQ $CALL_SIZE, R12
	INCQ BX
	JMP  next

failed:
	NEGQ AX
	MOVQ BX, 0(R15)
	MOVQ AX, 8(R15)

exit:
	MOVQ $127, DI
	MOVQ $SYS_EXIT_GROUP, AX
	SYSCALL
	JMP  exit
