#include "textflag.h"

#define SYS_CLONE 220
#define SYS_EXIT_GROUP 94
#define CALL_SIZE 56

// func cloneAndCall(flags uintptr, pidfd *int32, calls []registers, failure *failedCall) (result int)
TEXT ·cloneAndCall(SB), NOSPLIT, $0-56
	BL   runtime·entersyscall(SB)
	MOVD calls_base+16(FP), R9
	MOVD calls_len+24(FP), R10
	MOVD failure+40(FP), R11
	MOVD flags+0(FP), R0
	MOVD $0, R1
	MOVD pidfd+8(FP), R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $SYS_CLONE, R8
	SVC
	CBZ  R0, child
	MOVD R0, result+48(FP)
	BL   runtime·exitsyscall(SB)
	RET

child:
	MOVD $0, R12 // the index of the call

next:
	CMP  R10, R12
	BEQ  exit
	MOVD 0(R9), R8
	MOVD 8(R9), R0
	MOVD 16(R9), R1
	MOVD 24(R9), R2
	MOVD 32(R9), R3
	MOVD 40(R9), R4
	MOVD 48(R9), R5
	SVC
	CMP  $0, R0
	BLT  failed
	ADD  $CALL_SIZE, R9
	ADD  $1, R12
	B    next

failed:
	NEG  R0, R0
	MOVD R12, 0(R11)
	MOVD R0, 8(R11)

exit:
	MOVD $127, R0
	MOVD $SYS_EXIT_GROUP, R8
	SVC
	B    exit
